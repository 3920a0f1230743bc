despina_stage(cpu passes)
despina_link_llvm(despina_cpu PUBLIC orcjit passes irreader x86codegen aarch64codegen)
