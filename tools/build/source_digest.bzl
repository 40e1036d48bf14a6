"""Gives C++ a digest of the sources that lie under one package."""

_SourcesInfo = provider("The files of a target and of all that it is made of.", fields = ["files"])

_ATTRIBUTES = ["deps", "hdrs", "srcs"]

def _collect(_target, ctx):
    labels = [label for name in _ATTRIBUTES for label in getattr(ctx.rule.attr, name, [])]
    files = getattr(ctx.rule.files, "srcs", []) + getattr(ctx.rule.files, "hdrs", [])
    return [_SourcesInfo(files = depset(
        [file for file in files if file.is_source],
        transitive = [label[_SourcesInfo].files for label in labels if _SourcesInfo in label],
    ))]

_sources = aspect(implementation = _collect, attr_aspects = _ATTRIBUTES)

def _source_digest(ctx):
    files = depset(transitive = [dep[_SourcesInfo].files for dep in ctx.attr.deps]).to_list()
    own = [file for file in files if file.owner.package.startswith(ctx.label.package)]
    output = ctx.actions.declare_file(ctx.label.name + ".cc")
    ctx.actions.run_shell(
        inputs = own,
        outputs = [output],
        arguments = [output.path, ctx.attr.function] + sorted([file.path for file in own]),
        command = """set -o pipefail
digest=$(cat "${@:3}" | sha256sum | cut -c1-16) &&
echo "namespace portafilter { const char* $2() { return \\"$digest\\"; } }" >"$1"
""",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([output]))]

source_digest = rule(
    implementation = _source_digest,
    doc = "A .cc file that defines `const char* portafilter::FUNCTION()`.",
    attrs = {
        "deps": attr.label_list(aspects = [_sources]),
        "function": attr.string(mandatory = True),
    },
)
