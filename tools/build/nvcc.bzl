"""Compiles .cu files to position-independent objects."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load("@cuda//:defs.bzl", "NVCC", "NVCC_HOST_COMPILER", "WARNINGS_ARE_ERRORS")

_FLAGS = [
    "-std=c++20",
    "-O3",
    "-I.",
    "--expt-relaxed-constexpr",
    "-Xcompiler=-fPIC,-fvisibility=hidden,-Wall,-Wextra,-Wno-missing-field-initializers",
    "-Xfatbin=-compress-all",
] + (["-Werror=all-warnings", "-Xcompiler=-Werror"] if WARNINGS_ARE_ERRORS else [])

# Warpgroup instructions exist on this one architecture, and on no later one.
_HOPPER = ["-gencode=arch=compute_90a,code=sm_90a"]

# The compiler's first half runs once for each PTX. That of 8.0 also lets the driver
# build the kernels for other cards. That of 9.0 lets a kernel start early.
def _gencode(architectures):
    codes = {
        80: ["sm_%d" % a for a in architectures if a < 90] + ["compute_80"],
        90: ["sm_%d" % a for a in architectures if a >= 90],
    }
    return ["-gencode=arch=compute_%d,code=[%s]" % (ptx, ",".join(code)) for ptx, code in codes.items() if code]

# A kernel whose products each wait for the last is half as fast. The assembler
# only mentions that, and has no flag that makes it an error.
_REFUSE_SERIALIZED_PRODUCTS = """
messages=$("$@" 2>&1) && status=0 || status=$?
[[ -z $messages ]] || echo "$messages" >&2
[[ $status == 0 && $messages != *"instructions are serialized"* ]]
"""

def _nvcc_objects(ctx):
    headers = cc_common.merge_cc_infos(cc_infos = [d[CcInfo] for d in ctx.attr.deps]).compilation_context
    objects = []
    for source in ctx.files.srcs:
        output = ctx.actions.declare_file("_objs/%s/%s.pic.o" % (ctx.label.name, source.basename))
        args = ctx.actions.args().add_all(["-c", source, "-o", output] + _FLAGS)
        args.add_all(_HOPPER if ctx.attr.hopper else _gencode(ctx.attr.architectures))
        args.add("-ccbin", NVCC_HOST_COMPILER or find_cpp_toolchain(ctx).compiler_executable)
        if ctx.var["COMPILATION_MODE"] == "opt":
            args.add("-DNDEBUG")
        args.add_all(headers.defines, format_each = "-D%s")
        args.add_all(depset(transitive = [headers.includes, headers.quote_includes]), format_each = "-I%s")
        args.add_all(depset(transitive = [headers.system_includes, headers.external_includes]), before_each = "-isystem")
        command = [NVCC]
        if ctx.attr.hopper and WARNINGS_ARE_ERRORS:
            command = ["/bin/bash", "-c", _REFUSE_SERIALIZED_PRODUCTS, "nvcc"] + command
        ctx.actions.run(
            executable = command[0],
            arguments = command[1:] + [args],
            inputs = depset([source] + ctx.files.hdrs + ctx.files._compiler, transitive = [headers.headers]),
            outputs = [output],
            mnemonic = "Nvcc",
            progress_message = "Compiling %s with nvcc" % source.short_path,
            use_default_shell_env = True,
        )
        objects.append(output)
    return [DefaultInfo(files = depset(objects))]

nvcc_objects = rule(
    implementation = _nvcc_objects,
    attrs = {
        "architectures": attr.int_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "hdrs": attr.label_list(allow_files = True),
        "hopper": attr.bool(),
        "srcs": attr.label_list(allow_files = [".cu"]),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
        "_compiler": attr.label(default = "@cuda//:compiler"),
    },
    toolchains = use_cpp_toolchain(),
)
