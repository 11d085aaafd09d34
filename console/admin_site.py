from django.contrib import admin
from django.http import HttpRequest


class AdminSite(admin.AdminSite):
    site_header = site_title = "Planter"

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active and request.user.is_superuser
