despina_stage(frontend syntax ir)
