from django.apps import AppConfig
from django.contrib.admin import apps as admin


class ConsoleConfig(AppConfig):
    name = "console"
    default = True


class AdminConfig(admin.SimpleAdminConfig):
    """The admin's pages are registered with the URLs, so that commands do not load them."""

    default_site = "console.admin_site.AdminSite"
