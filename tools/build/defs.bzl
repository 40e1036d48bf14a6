"""The rules that Portafilter's BUILD files use."""

load("@cuda//:defs.bzl", "HAVE_CUDA", "WARNINGS_ARE_ERRORS")
load(":nvcc.bzl", "nvcc_objects")
load(":packaged.bzl", "by_architectures")

# Per target, so that dependencies do not inherit them.
COPTS = [
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",
] + (["-Werror"] if WARNINGS_ARE_ERRORS else [])

# For target_compatible_with: such a target is skipped without a toolkit.
NEEDS_CUDA = [] if HAVE_CUDA else ["@platforms//:incompatible"]

# The kernel emulator switches stacks in assembly.
NEEDS_X86 = ["@platforms//cpu:x86_64"]

def if_cuda(with_cuda, without_cuda = []):
    return with_cuda if HAVE_CUDA else without_cuda

def pf_library(name, copts = [], **kwargs):
    native.cc_library(name = name, copts = COPTS + copts, **kwargs)

def pf_binary(name, copts = [], **kwargs):
    native.cc_binary(name = name, copts = COPTS + copts, **kwargs)

def pf_cuda_library(name, srcs = [], hdrs = [], deps = [], hopper = False, without_hopper = [], **kwargs):
    """A library that needs the CUDA toolkit.

    Args:
      name: The target's name.
      srcs: .cu files go to nvcc, and the rest to the C++ compiler.
      hdrs: Public headers.
      deps: Libraries. The CUDA runtime is added.
      hopper: Builds the kernels for compute capability 9.0 alone. A build that is not
        for 9.0 leaves them out, and defines PF_WITHOUT_HOPPER.
      without_hopper: Takes the place of those kernels in such a build.
      **kwargs: As for cc_library.
    """
    deps = deps + ["@cuda//:runtime"]
    kernels = [s for s in srcs if s.endswith(".cu")]
    srcs = [s for s in srcs if not s.endswith(".cu")]
    if kernels:
        nvcc_objects(
            name = name + "_objects",
            srcs = kernels,
            hdrs = hdrs + [s for s in srcs if s.endswith(".h")],
            deps = deps,
            architectures = by_architectures(lambda numbers: numbers),
            hopper = hopper,
            # `//...` builds them only if the library takes them.
            tags = ["manual"],
            target_compatible_with = NEEDS_CUDA,
            testonly = kwargs.get("testonly"),
            visibility = ["//visibility:private"],
        )
        srcs = srcs + by_architectures(
            lambda numbers: without_hopper if hopper and 90 not in numbers else [name + "_objects"],
        )
    pf_library(
        name = name,
        srcs = srcs,
        hdrs = hdrs,
        deps = deps,
        linkstatic = True,
        local_defines = by_architectures(lambda numbers: [] if 90 in numbers else ["PF_WITHOUT_HOPPER"]) if hopper else [],
        target_compatible_with = NEEDS_CUDA,
        **kwargs
    )

_EMULATED_COPTS = [
    "-Itests/emulator/include",
    "-O1",
    "-fno-strict-aliasing",
    "-fsanitize=alignment",
    "-fno-sanitize-recover=alignment",
    # These suit nvcc: it has its own pragmas, and unsigned thread indices.
    "-Wno-unknown-pragmas",
    "-Wno-sign-compare",
    "-Wno-maybe-uninitialized",
]

def _emulated(labels):
    return [(x if ":" in x else x + ":" + x.split("/")[-1]) + "_emulated" for x in labels]

def pf_kernel_library(name, srcs = [], hdrs = [], deps = [], kernel_deps = [], hopper = False, without_hopper = [], **kwargs):
    """Kernels of our own: NAME for the GPU, and NAME_emulated for tests.

    Args:
      name: The target's name.
      srcs: .cu files, private headers, and .cc files that are free of CUDA.
      hdrs: Public headers.
      deps: Libraries that are free of CUDA.
      kernel_deps: Other pf_kernel_library targets.
      hopper: As for pf_cuda_library.
      without_hopper: As for pf_cuda_library.
      **kwargs: As for cc_library.
    """
    pf_cuda_library(
        name = name,
        srcs = srcs,
        hdrs = hdrs,
        deps = deps + kernel_deps,
        hopper = hopper,
        without_hopper = without_hopper,
        **kwargs
    )
    kernels = [s for s in srcs if s.endswith(".cu")]
    for kernel in kernels:
        native.genrule(
            name = kernel + "_as_cc",
            outs = [kernel + ".cc"],
            cmd = "echo '#include \"%s/%s\"' >$@" % (native.package_name(), kernel),
            visibility = ["//visibility:private"],
        )
    pf_library(
        name = name + "_emulated",
        srcs = [s + ".cc" if s in kernels else s for s in srcs],
        hdrs = hdrs,
        textual_hdrs = kernels,
        tags = ["emulated"],
        copts = _EMULATED_COPTS,
        deps = deps + _emulated(kernel_deps) + ["//tests/emulator"],
        **(kwargs | {"testonly": True})
    )

def pf_proto_library(name, src, **kwargs):
    """Generates and compiles the C++ code of one .proto file.

    Args:
      name: The target's name.
      src: The .proto file.
      **kwargs: As for cc_library.
    """
    stem = src.removesuffix(".proto")
    native.genrule(
        name = name + "_sources",
        srcs = [src],
        outs = [stem + ".pb.cc", stem + ".pb.h"],
        cmd = "$(location @protoc) -I$$(dirname $$(dirname $<)) --cpp_out=$(RULEDIR)/.. $<",
        tools = ["@protoc"],
    )
    native.cc_library(
        name = name,
        srcs = [stem + ".pb.cc"],
        hdrs = [stem + ".pb.h"],
        deps = ["@protobuf"],
        **kwargs
    )

def pf_test(name, srcs, deps = [], size = "small", copts = [], **kwargs):
    """A GoogleTest binary that needs no GPU."""
    native.cc_test(
        name = name,
        srcs = srcs,
        # Test bodies are mostly macros, which are slow to optimize.
        copts = COPTS + ["-O0"] + copts,
        size = size,
        deps = deps + ["//tests/support:main"],
        **kwargs
    )

def pf_gpu_test(name, srcs, deps = [], size = "medium", target_compatible_with = [], **kwargs):
    """A GoogleTest binary with cases that use the GPU.

    List `NAME_cases` in //tests:gpu_tests too, the binary that the bundle holds.

    Args:
      name: The target's name.
      srcs: The test sources. They read no data files.
      deps: Libraries.
      size: As for cc_test.
      target_compatible_with: NEEDS_CUDA, if the sources include CUDA headers.
      **kwargs: As for cc_test.
    """
    pf_library(
        name = name + "_cases",
        testonly = True,
        srcs = srcs,
        copts = ["-O0"],
        target_compatible_with = target_compatible_with,
        visibility = ["//tests:__pkg__"],
        deps = deps + ["//tests/support"],
        alwayslink = True,
    )
    pf_test(name = name, srcs = [], size = size, deps = [name + "_cases"], **kwargs)

def pf_solver_test(name, srcs, kernel_deps, deps = []):
    """Runs the same cases on a GPU, and as NAME_emulated on the CPU.

    Args:
      name: The GPU test's name. List `NAME_cases` in //tests:gpu_tests.
      srcs: Tests that use tests/support/solver_rig.h.
      kernel_deps: The pf_kernel_library targets under test.
      deps: Libraries that are free of CUDA.
    """
    pf_gpu_test(
        name = name,
        srcs = srcs,
        target_compatible_with = NEEDS_CUDA,
        deps = deps + kernel_deps + ["//tests/support:gpu_rig"],
    )
    pf_test(
        name = name + "_emulated",
        srcs = srcs,
        size = "medium",
        tags = ["emulated"],
        deps = deps + _emulated(kernel_deps) + ["//tests/support:emulated_rig"],
    )
