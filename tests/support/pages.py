"""A person at a real server's pages, without a browser."""

import re

import httpx


class Person(httpx.Client):
    def __init__(self, planter, sign_in_link=None, **options):
        super().__init__(base_url=planter.url, trust_env=False, timeout=30, **options)
        self.get(sign_in_link or "/playground/", follow_redirects=True)

    def submit(self, path, files=None, **fields):
        fields["csrfmiddlewaretoken"] = self.cookies["planter_csrf"]
        return self.post(path, data=fields, files=files)

    def play(self, **fields):
        """Start a run in the playground, and return the address of its page."""
        response = self.submit("/playground/", **fields)
        assert response.status_code == 302, response.text
        return re.search(r'data-url="(/runs/\w+/)"', self.get(response.headers["location"]).text)[1]


def add_member(admin, tenant, name):
    page = admin.submit(f"/tenants/{tenant.id}/", action="member", username=name).text
    return Person(tenant.planter, re.search(r'id="secret"[^>]*>([^<]+)', page)[1])
