despina_stage(syntax support)
