"""Builds what goes into a package for every GPU, and the rest for this machine's."""

load("@cuda//:defs.bzl", "LOCAL_ARCHITECTURES", "PACKAGED_ARCHITECTURES")

_SETTING = str(Label(":packaged"))

bool_setting = rule(implementation = lambda ctx: [], build_setting = config.bool())

def by_architectures(choose):
    """An attribute's value, which `choose` makes from numbers such as [80, 90]."""
    return select({
        Label(":is_packaged"): choose(PACKAGED_ARCHITECTURES["numbers"]),
        "//conditions:default": choose(LOCAL_ARCHITECTURES["numbers"]),
    })

# Another configuration shares no objects with the main one, so enter it only
# for other architectures.
def _enter_package(_settings, _attributes):
    return {_SETTING: PACKAGED_ARCHITECTURES["numbers"] != LOCAL_ARCHITECTURES["numbers"]}

def _collect(ctx):
    if PACKAGED_ARCHITECTURES["warning"]:
        # buildifier: disable=print
        print(PACKAGED_ARCHITECTURES["warning"])
    return [DefaultInfo(files = depset(ctx.files.srcs))]

_packaged_files = rule(
    implementation = _collect,
    attrs = {
        "srcs": attr.label_list(cfg = transition(implementation = _enter_package, inputs = [], outputs = [_SETTING])),
    },
)

def packaged_files(name, srcs):
    """The files of `srcs`, built for a package. Tag its users `manual`, or `//...` compiles twice."""
    _packaged_files(name = name, srcs = srcs, tags = ["manual"])
