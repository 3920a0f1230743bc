despina_stage(gpu passes)
