"""Writes the rules' reference from what Bazel's `starlark_doc_extract` reads in their doc strings."""

import ast
import inspect
import re

from support.inputs import ROOT

FILES = ["extensions", "defs", "hip", "python", "repositories", "packages", "workspace"]
HEAD = """# Rules

Load these from `@rules_accel//bazel:<file>`. A bold attribute is mandatory. This page is made from the doc strings.
"""
BUILD = """[starlark_doc_extract(
    name = name,
    src = "@rules_accel//bazel:%s.bzl" % name,
    deps = ["@rules_accel//bazel:%s_bzl" % name],
) for name in {}]"""
EMPTY = {"", '""', "[]", "{}", "None", "False", "0"}


def parse(lines):
    """A message in protobuf's text format, as a list of values for each field."""
    message = {}
    for line in lines:
        if line.strip() == "}":
            break
        name, value = re.fullmatch(r"\s*(\w+)(?:: (.*)| \{)", line).groups()
        if value is None:
            value = parse(lines)
        elif value.startswith('"'):
            value = ast.literal_eval("b" + value).decode()
        message.setdefault(name, []).append(value)
    return message


def one(message, field):
    return message.get(field, [""])[0]


def prose(message):
    return inspect.cleandoc(one(message, "doc_string"))


def table(heading, entries, seen):
    """An entry that an earlier table of the file has, word for word, is only named."""
    rows, repeated = [], {}
    for entry in entries:
        name, text, default = one(entry, "name"), " ".join(prose(entry).split()), one(entry, "default_value")
        if not text or text.startswith("A unique name for this") or name == "repo_mapping":
            continue
        if seen.setdefault((name, text), heading) != heading:
            repeated.setdefault(seen[name, text], []).append(f"`{name}`")
            continue
        is_mandatory = one(entry, "mandatory") == "true"
        text += "" if default in EMPTY else f" Default: `{default}`."
        rows.append(f"| {'**' * is_mandatory}`{name}`{'**' * is_mandatory} | {text} |\n")
    rows += [f"| {', '.join(names)} | As in `{other}`. |\n" for other, names in repeated.items()]
    return "\n| Name | Meaning |\n|---|---|\n" + "".join(rows) if rows else ""


def sections(module):
    """Each public symbol's name, description and entries."""
    for info in module.get("module_extension_info", []):
        name = one(info, "extension_name")
        yield name, prose(info), []
        for tag in info["tag_class"]:
            yield f"{name}.{one(tag, 'tag_name')}", prose(tag), tag["attribute"]
    for info in module.get("rule_info", []) + module.get("repository_rule_info", []):
        assert all(prose(entry) for entry in info["attribute"]), one(info, "rule_name")
        yield one(info, "rule_name"), prose(info), info["attribute"]
    for info in module.get("func_info", []):
        name, returns = one(info, "function_name"), "".join(f" Returns {prose(it)}" for it in info.get("return", []))
        parameters = info.get("parameter", [])
        names = ", ".join(one(it, "name") for it in parameters)
        call = f" It takes `{names}`." if names and not any(map(prose, parameters)) else ""
        yield name, prose(info) + returns + call.replace("kwargs", "**kwargs"), parameters
    for info in module.get("provider_info", []):
        yield one(info, "provider_name"), prose(info), info["field_info"]


def page(bazel):
    assert sorted(FILES) == sorted(path.stem for path in (ROOT / "bazel").glob("*.bzl"))
    bazel.write("BUILD.bazel", BUILD.format(FILES))
    bazel.module()
    bazel("build", *[f"//:{name}.textproto" for name in FILES])
    text = HEAD
    for file in FILES:
        module, seen = parse(iter((bazel.workspace / f"bazel-bin/{file}.textproto").read_text().splitlines())), {}
        text += f"\n## `{file}.bzl`\n\n{one(module, 'module_docstring')}\n"
        for name, description, entries in sections(module):
            assert description, f"{name} has no doc string"
            text += f"\n### `{name}`\n\n{description}\n{table(name, entries, seen)}"
    return text
