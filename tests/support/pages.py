"""A person at a real server's pages, without a browser."""

import html
import re
from html.parser import HTMLParser

import httpx

from tests.support.planter import LOCAL


class Person(httpx.Client):
    def __init__(self, planter, sign_in_link=None, **options):
        super().__init__(base_url=planter.url, timeout=30, **LOCAL | options)
        self.get(sign_in_link or "/playground/", follow_redirects=True)

    def submit(self, path, files=None, **fields):
        fields["csrfmiddlewaretoken"] = self.cookies["planter_csrf"]
        return self.post(path, data=fields, files=files)

    def secret_from(self, path, **fields):
        """Submit a form, and return what the next page shows once."""
        page = self.get(self.submit(path, **fields).headers["location"]).text
        return re.search(r'id="secret"[^>]*>([^<]+)', page)[1]

    def play(self, **fields):
        """Start a run in the playground, and return the address of its page."""
        response = self.submit("/playground/", **fields)
        assert response.status_code == 302, response.text
        return re.search(r'data-url="(/runs/\w+/)"', self.get(response.headers["location"]).text)[1]


def add_member(admin, tenant, name):
    return Person(tenant.planter, admin.secret_from(f"/tenants/{tenant.id}/", action="member", username=name))


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def fields_of(response, having="opened_on"):
    """What a browser would send from the page's form that has the field `having`, if nothing were typed."""
    parser = _Forms()
    parser.feed(response.text)
    return next(form for form in parser.forms if having in form)


class _Forms(HTMLParser):
    def __init__(self):
        super().__init__()
        self.forms, self._textarea = [], None

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "form":
            self.forms.append({})
        elif tag == "textarea":
            self._textarea = attrs["name"]
            self.forms[-1][self._textarea] = ""
        elif tag == "input" and attrs.get("type") == "checkbox":
            self.forms[-1].update({attrs["name"]: "on"} if "checked" in attrs else {})
        elif tag == "input" and "name" in attrs and attrs.get("type") != "submit":
            self.forms[-1][attrs["name"]] = attrs.get("value") or ""

    def handle_data(self, data):
        if self._textarea:
            self.forms[-1][self._textarea] += data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self._textarea = None
