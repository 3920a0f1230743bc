despina_stage(amdgpu support)
despina_link_llvm(despina_amdgpu PUBLIC passes irreader amdgpucodegen)
