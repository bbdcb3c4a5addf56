# For Bazel 7 with --noenable_bzlmod. Otherwise MODULE.bazel is read in place of this file.
workspace(name = "rules_kernvet")

load("//rules:repositories.bzl", "kernvet_repositories")

kernvet_repositories()

register_toolchains("//rules/toolchains:all")
