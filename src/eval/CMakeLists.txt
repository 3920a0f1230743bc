despina_stage(eval ir)
