from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import include, path

from console.spend import page as spend
from console.views import account, api_docs, audit, errors, overview, raising
from console.views.bundles import drills, pages
from console.views.bundles import edit as bundle_edit
from console.views.models import edit as connect
from console.views.models import list as model_list
from console.views.run_list import pages as run_list
from console.views.tenants import pages as tenants

admin.autodiscover()
handler400, handler403 = errors.bad_request, errors.forbidden
handler404, handler500 = errors.not_found, errors.server_error

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("runs/", run_list.run_list, name="runs"),
    path("runs/kill/", run_list.kill, name="kill-several"),
    path("runs/waiting/", run_list.waiting, name="waiting"),
    path("runs/pause/", run_list.pause, name="pause"),
    path("runs/", include("runs.web.views")),
    path("runs/<id:run_id>/raise/", raising.raise_and_continue, name="run-raise"),
    path("playground/", include("playground.views")),
    path("compare/", include("console.views.compare.urls")),
    path("bundles/", pages.bundle_list, name="bundles"),
    path("bundles/+new/", bundle_edit.edit, name="bundle-new"),
    path("bundles/+upload/", bundle_edit.upload, name="bundle-upload"),
    path("bundles/<str:name>/", pages.bundle_page, name="bundle"),
    path("bundles/<str:name>/edit/", bundle_edit.edit, name="bundle-edit"),
    path("bundles/<str:name>/change/", pages.change, name="bundle-change"),
    path("bundles/<str:name>/delete/", pages.delete, name="bundle-delete"),
    path("bundles/<str:name>/install/", pages.install, name="bundle-install"),
    path("bundles/<str:name>/drills/", drills.test_guardrails, name="bundle-drills"),
    path("tenants/", tenants.tenant_list, name="tenants"),
    path("tenants/<str:name>/", tenants.tenant_page, name="tenant"),
    path("tenants/<str:name>/delete/", tenants.delete, name="tenant-delete"),
    path("tenants/<str:name>/gateway/", include("console.gateway.card")),
    path("tenants/<str:name>/workspaces/<str:workspace>/", tenants.workspace_page, name="workspace"),
    path("spend/", spend.spend, name="spend"),
    path("notices/", include("console.notices.views")),
    path("audit/", audit.audit_log, name="audit"),
    path("connect/", connect.connect, name="connect"),
    path("admin/models/", include(model_list)),
    path("admin/tool-servers/", include("console.views.tool_servers.urls")),
    path("sign-in/", account.SignIn.as_view(), name="sign-in"),
    path("sign-in/<int:user_id>/<str:token>/", account.sign_in_by_link),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("password/", account.password, name="password"),
    path("v1/docs", api_docs.api_docs, name="api-docs"),
    path("admin/login/", account.SignIn.as_view()),  # The admin's own form would count no tries.
    path("admin/", admin.site.urls),
]
