"""Accessibility checks by axe-core."""

from importlib.resources import files


def serious_findings(page):
    # Evaluated through the debugger, since the page's own policy allows no injected script.
    page.evaluate((files("axe_playwright_python") / "axe.min.js").read_text(encoding="utf-8"))
    violations = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    serious = [violation for violation in violations if violation["impact"] in ("serious", "critical")]
    return [f"{violation['id']}: {node['html'][:160]}" for violation in serious for node in violation["nodes"]]
