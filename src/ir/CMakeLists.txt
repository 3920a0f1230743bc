despina_stage(ir support)
