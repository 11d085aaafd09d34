"""Reads a workspace's source files and has each reviewed, in parallel. Name files or folders to review only those."""

import re

MAX_FILES = 12
MAX_MENTIONS = 20
SOURCE = re.compile(r"\.(py|[cm]?js|[jt]sx|ts|go|rs|java|kt|rb|php|c|h|cc|cpp|hpp|cs|swift|scala|lua|sh|sql|vue)$")
SECONDARY = re.compile(r"(^|/)(tests?|docs|examples|vendor|node_modules|migrations)/|(^|/)(test_|__init__)|\.min\.")
PROMPT = """Review one file of a project. The request was: {request}

List the real faults that you can see, the most serious first, as at most five Markdown bullets. In each, give the line
number, what goes wrong and when, and the smallest fix. If there are none, reply "No faults found." Use no headings.

{path}, with line numbers:
{text}"""


async def run(input):
    request = str(input.get("text") or "Find bugs.")[:4000]
    paths = await candidates(request)
    if not paths:
        return "I found no source files to review. Name the files or the folder that you mean."

    reviews = await pmap(lambda path: review(path, request), paths[:MAX_FILES])
    done = [each for each in reviews if each["ok"]]
    if not done:
        raise RuntimeError(reviews[0]["text"])

    parts = [f"# Review of {len(done)} {'file' if len(done) == 1 else 'files'}"]
    for each in reviews:
        parts.append(f"## `{each['path']}`\n\n{'' if each['ok'] else 'Not reviewed: '}{each['text']}")
    if len(paths) > MAX_FILES:
        parts.append(f"At least {len(paths) - MAX_FILES} more were left out. Name files or a folder to review those.")
    return "\n\n".join(parts)


async def candidates(request):
    """The files that the request names, or else all source files, with the main code first."""
    listed = await listing(".")
    words = [word.rstrip(".") for word in re.findall(r"[\w./-]+", request)]
    mentions = [word.removeprefix("./").rstrip("/") for word in words if "." in word or "/" in word]
    named = []
    for mention in [each for each in mentions if each][:MAX_MENTIONS]:
        named += [path for path in listed if f"/{path}".endswith(f"/{mention}")] or await sources_under(mention)
    found = list(dict.fromkeys(named)) or [path for path in listed if SOURCE.search(path)]
    return sorted(found, key=lambda path: (bool(SECONDARY.search(path)), path.count("/"), path))


async def listing(folder):
    return [line for line in (await list_files(folder, 10)).splitlines() if not line.startswith("[")]


async def sources_under(path):
    """A large repository's listing is cut short, so a path that the request names is looked up by itself."""
    try:
        return [each for each in await listing(path) if each == path or SOURCE.search(each)]
    except RuntimeError:
        return []


async def review(path, request):
    try:
        text = await read_file(path)
        findings = (await llm(PROMPT.format(request=request, path=path, text=text))).strip()
    except RuntimeError as error:
        return {"path": path, "ok": False, "text": str(error)}
    if text.endswith(".]") and "call read_file with start=" in text[-100:]:
        findings += "\n\nThis file is long, and only its first 16 KB were reviewed."
    return {"path": path, "ok": True, "text": findings}
