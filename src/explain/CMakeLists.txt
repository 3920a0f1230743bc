despina_stage(explain eval cpu gpu)
