"""A test whose checks Starlark has already made. Each becomes a JUnit case."""

load("//rules/private:launch.bzl", "quote")

def _escaped(text):
    return text.replace("&", "&amp;").replace("<", "&lt;").replace('"', "&quot;")

def report(ctx, failures):
    """Writes the test's executable.

    Args:
      ctx: the context of a test rule.
      failures: from each check's name to what went wrong, or to "" if nothing did.

    Returns:
      DefaultInfo.
    """
    failed = ["%s: %s" % pair for pair in failures.items() if pair[1]]
    cases = [
        '<testcase name="%s">%s</testcase>' % (_escaped(name), failure and '<failure message="%s"/>' % _escaped(failure))
        for name, failure in failures.items()
    ]
    xml = '<testsuites><testsuite name="%s">%s</testsuite></testsuites>' % (ctx.label.name, "".join(cases))
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, is_executable = True, content = "\n".join([
        "#!/bin/sh",
        "printf %%s %s > \"$XML_OUTPUT_FILE\"" % quote(xml),
        "printf '%s\\n' " + quote("\n".join(failed + ["%d checks, %d failed" % (len(failures), len(failed))])),
        "exit %d\n" % (1 if failed or not failures else 0),
    ]))
    return DefaultInfo(executable = script)

def differs(actual, expected):
    return "" if actual == expected else "expected %r, got %r" % (expected, actual)

check_test = rule(
    implementation = lambda ctx: [report(ctx, ctx.attr.failures)],
    attrs = {"failures": attr.string_dict()},
    test = True,
)
