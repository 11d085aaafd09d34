"""Static files, straight from the apps' folders: there is no build and no collectstatic."""

from functools import cache
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
lazy from servestatic import ServeStaticASGI

from runs.kernel.text import Json


async def _not_found(scope: Json, receive: Any, send: Any) -> None:
    await send({"type": "http.response.start", "status": 404, "headers": []})
    await send({"type": "http.response.body"})


@cache
def _files() -> Any:
    # Revalidated each minute, so that a browser picks up an upgrade.
    files = ServeStaticASGI(_not_found, max_age=60, allow_all_origins=False)
    for folder in (*(Path(app.path, "static") for app in apps.get_app_configs()), *settings.STATICFILES_DIRS):
        if folder.is_dir():
            files.add_files(str(folder), prefix=settings.STATIC_URL)
    return files


async def serve_static(scope: Json, receive: Any, send: Any) -> None:
    await _files()(scope, receive, send)
