despina_stage(passes analysis)
