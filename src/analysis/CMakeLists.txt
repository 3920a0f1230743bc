despina_stage(analysis ir)
