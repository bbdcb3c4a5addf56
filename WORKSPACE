# For Bazel 7 with --noenable_bzlmod. Otherwise MODULE.bazel is read in place of this file.
workspace(name = "rules_kernvet")

# Without this line Bazel registers its Java, C++ and Python toolchains, and downloads rules to read them:
# __SKIP_WORKSPACE_SUFFIX__

# The skipped part also defines these.
local_repository(
    name = "platforms",
    path = "third_party/offline/platforms",
)

local_repository(
    name = "internal_platforms_do_not_use",
    path = "third_party/offline/platforms",
)

local_repository(
    name = "rules_cc",
    path = "third_party/offline/rules_cc",
)

local_repository(
    name = "rules_python",
    path = "third_party/offline/rules_python",
)

load("//rules:repositories.bzl", "kernvet_repositories")

kernvet_repositories()

register_toolchains("//rules/toolchains:all")

load("//rules/tests:documented.bzl", "documented_examples")

documented_examples(name = "kernvet_examples")
