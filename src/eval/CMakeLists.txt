despina_stage(eval analysis)
