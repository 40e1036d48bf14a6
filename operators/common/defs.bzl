"""The rule for libraries whose jobs (job.h) run on both devices."""

load("//tools/build:defs.bzl", "if_cuda", "pf_cuda_library", "pf_library")

def pf_job_library(name, srcs, jobs, cuda_src, hdrs = [], deps = [], job_deps = [], cuda_deps = [], **kwargs):
    """A library that builds with or without the CUDA toolkit.

    Args:
      name: The target's name.
      srcs: The C++ sources. Only these may call RunJob.
      jobs: The headers that define the jobs.
      cuda_src: The .cu file that instantiates RunOnCuda for each job.
      hdrs: Public headers.
      deps: Libraries that the C++ sources need.
      job_deps: Libraries that the jobs need.
      cuda_deps: Libraries that only `cuda_src` needs.
      **kwargs: As for cc_library.
    """
    pf_cuda_library(
        name = name + "_cuda",
        srcs = [cuda_src] + jobs,
        visibility = ["//visibility:private"],
        deps = job_deps + cuda_deps + ["//operators/common:cuda_backend"],
    )
    pf_library(
        name = name,
        srcs = srcs + jobs,
        hdrs = hdrs,
        local_defines = if_cuda(["PORTAFILTER_WITH_CUDA"]),
        deps = deps + job_deps + ["//operators/common:job"] + if_cuda([name + "_cuda"]),
        **kwargs
    )
