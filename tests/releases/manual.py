"""Collects the examples in the code blocks of a checkout's manual."""

import re

# The name of a file may come before its block, as in "Save this as `my_bot.py`:".
_BLOCK = re.compile(r"(?:`(\w+\.\w+)`:\n\n)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_SHIPPED_FILE = re.compile(r"\b(?:examples|experiments)/\w+\.\w+")


def examples_in(root):
    """The manual's Python by page, its `casino` commands, and the files that those rely on.

    The files are those that it tells the reader to save, and the examples and experiments that it
    names. A block of TOML with no name gets one, and a command that reads it.
    """
    python, commands, files = {}, [], {}
    for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        for file, language, text in _BLOCK.findall(page.read_text("utf-8")):
            if file:
                files[file] = text
            elif language in ("python", "py"):
                python.setdefault(page.name, []).append(text)
            elif language == "toml":
                files[file := f"block-{len(files)}.toml"] = text
                reader = "experiment" if re.search(r"^seeds =", text, re.M) else "train --config"
                commands.append(f"casino {reader} {file}")
            elif not language:
                commands += re.findall(r"^(casino .*?)(?: +#.*)?$", text, re.MULTILINE)
    for name in _SHIPPED_FILE.findall("\n".join(commands)):
        files[name] = (root / name).read_text("utf-8")
    return {"python": python, "commands": list(dict.fromkeys(commands)), "files": files}
