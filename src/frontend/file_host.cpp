#include "frontend/file_host.h"

#include "frontend/file/imports.h"
#include "frontend/file/reader.h"

namespace despina::frontend {

KernelFile::KernelFile(SourceFile source) {
  const auto project = std::make_shared<file::Project>();
  project->folder = std::filesystem::path(source.path).parent_path();
  file::readModule(*project, file::parseFile(std::move(source)));
  project_ = project;
}

KernelFile KernelFile::open(const std::string& path) { return KernelFile(file::readFile(path)); }

const std::vector<std::string>& KernelFile::kernelNames() const { return project_->kernelNames; }

HostPointer KernelFile::kernel(std::string_view name) const {
  if (const auto found = project_->kernels.find(name); found != project_->kernels.end()) {
    return std::get<HostPointer>(project_->lend(name, found->second).value);
  }
  const std::vector<std::string>& names = kernelNames();
  fail("unknown-kernel", format("{} has no kernel `{}`", project_->root->syntax->source->path, name),
       names.empty() ? "a kernel is a function marked `@triton.jit`" : "its kernels are: " + join(names, ", "));
}

}  // namespace despina::frontend
