"""Tokens whose shape only their issuer uses.

Most prefixes and lengths follow the rules of gitleaks (https://github.com/gitleaks/gitleaks, MIT), with a few newer
issuers added. Rules that go by a nearby word or by entropy are left out: they would mask ordinary code.
"""

from functools import cache
from typing import Any

lazy import re2

_SHAPES = {
    "1Password": r"ops_eyJ[A-Za-z0-9+/]{250,}={0,3}",
    "age": r"AGE-SECRET-KEY-1[0-9A-Z]{58}",
    "Airtable": r"\bpat[A-Za-z0-9]{14}\.[a-f0-9]{64}",
    "Alibaba": r"\bLTAI[A-Za-z0-9]{20}\b",
    "Anthropic": r"sk-ant-[a-z]{3,5}\d\d-[\w-]{32,}",
    "Artifactory": r"\bAKCp[A-Za-z0-9]{69}\b",
    "Atlassian": r"ATATT3[\w=-]{100,}",
    "AWS key id": r"\b(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",
    "Amazon Bedrock": r"\bABSK[A-Za-z0-9+/]{109,}={0,2}",
    "Brevo": r"xkeysib-[a-f0-9]{64}-[A-Za-z0-9]{16}",
    "Databricks": r"\bdapi[a-f0-9]{32}\b",
    "DigitalOcean": r"do[opr]_v1_[a-f0-9]{64}",
    "Docker Hub": r"dckr_[po]at_[\w-]{27,}",
    "Doppler": r"dp\.pt\.[A-Za-z0-9]{43}",
    "GitHub": r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{82,}",
    "GitLab": r"gl(?:pat|dt|rt|ptt|ft|oas|soat|cbt|imt|agent)-[\w-]{20,}(?:\.[a-z0-9]{2,9}\b){0,2}",
    "Google": r"\bAIza[\w-]{35}|GOCSPX-[\w-]{28}|\bya29\.[\w-]{50,}",
    "Grafana": r"glsa_[A-Za-z0-9]{32}_[A-Fa-f0-9]{8}|glc_[A-Za-z0-9+/]{32,}={0,3}",
    "Groq": r"\bgsk_[A-Za-z0-9]{52}\b",
    "HashiCorp": r"\bhv[sb]\.[\w-]{90,}|\b[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{60,}",
    "Hugging Face": r"\bhf_[A-Za-z0-9]{34}\b",
    "JSON Web Token": r"\beyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,}",
    "Linear": r"lin_api_[A-Za-z0-9]{40}",
    "Notion": r"\bntn_\d{11}[A-Za-z0-9]{35}",
    "npm": r"\bnpm_[A-Za-z0-9]{36}\b",
    "OpenAI": r"\bsk-(?:proj|svcacct|admin)-[\w-]{40,}|\bsk-[A-Za-z0-9]{32,}",
    "OpenShift": r"\bsha256~[\w-]{43}",
    "OpenRouter": r"sk-or-v1-[a-f0-9]{64}",
    "Perplexity": r"pplx-[A-Za-z0-9]{48}",
    "PlanetScale": r"pscale_(?:tkn|oauth|pw)_[\w=.-]{32,}",
    "Postman": r"PMAK-[A-Fa-f0-9]{24}-[A-Fa-f0-9]{34}",
    "Pulumi": r"\bpul-[a-f0-9]{40}",
    "PyPI": r"pypi-AgE[\w-]{50,}",
    "RubyGems": r"rubygems_[a-f0-9]{48}",
    "SendGrid": r"\bSG\.[\w-]{22}\.[\w-]{43}",
    "Sentry": r"sntryu_[a-f0-9]{64}|sntrys_eyJ[\w+/=]{50,}",
    "Shopify": r"shp(?:at|ca|pa|ss)_[A-Fa-f0-9]{32}",
    "Slack": r"xox[abeoprs]-\d[A-Za-z0-9-]{20,}|xapp-\d-[A-Za-z0-9-]{20,}",
    "Slack webhook": r"hooks\.slack\.com/(?:services|workflows|triggers)/[A-Za-z0-9+/]{43,}",
    "Square": r"sq0(?:atp|csp)-[\w-]{22,}",
    "Stripe": r"\b[sr]k_(?:live|test|prod)_[A-Za-z0-9]{20,}|whsec_[A-Za-z0-9+/]{32,}={0,2}",
    "Twilio": r"\bSK[a-f0-9]{32}\b",
    "xAI": r"\bxai-[A-Za-z0-9]{80}",
}


def token_spans(text: str) -> list[tuple[int, int]]:
    # One byte for each character, so that the offsets are the text's own. No token holds anything but ASCII.
    content = text.encode("ascii", "replace")
    if "\\" in text:  # In a string literal, a token may follow an escape with no gap between them.
        content = content.replace(b"\\n", b"  ").replace(b"\\t", b"  ")
    return [match.span() for match in _pattern().finditer(content)]


@cache
def _pattern() -> Any:
    """On RE2, which looks for all the shapes in one pass."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    return re2.compile("|".join(_SHAPES.values()).encode(), options)
