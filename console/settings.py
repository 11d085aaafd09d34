"""Django's settings, derived from Planter's environment."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.utils.csp import CSP

from console.environment import read_environment

PLNT = read_environment()

_HERE = Path(__file__).parent
_ASSETS = _HERE if (_HERE / "templates").is_dir() else _HERE.parent  # A wheel has them inside this package.
_NINJA = Path(getattr(find_spec("ninja"), "origin", "")).parent  # As an app it would slow every command's start.
DEMO_WORKSPACES = _HERE.parent / "playground" / "demos"

SECRET_KEY = PLNT.secret_key
ROOT_URLCONF = "console.urls"
ASGI_APPLICATION = "console.asgi.application"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "console",
    "playground",
    "runs",
    "console.apps.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_htmx",
    *(["procrastinate.contrib.django"] if PLNT.cluster else []),
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "console.server.middleware.PageMiddleware",
    "console.views.once.OnceMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
]
SECURE_CSP = {
    **{kind: [CSP.SELF] for kind in ("script-src", "style-src", "img-src", "connect-src", "form-action")},
    **{kind: [CSP.NONE] for kind in ("default-src", "base-uri", "frame-ancestors")},
}
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["django.templatetags.static", "runs.templatetags.planter"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static", _NINJA / "static"]

DATABASES: dict[str, dict[str, Any]] = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": PLNT.home / "planter.sqlite3",
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 10,
            # FULL: a reservation must outlast a power cut, not only a crash.
            "init_command": "PRAGMA synchronous=FULL; PRAGMA journal_size_limit=67108864",
        },
    }
}
if PLNT.database:
    # A process that is paused inside a transaction must not hold its locks for longer than its lease.
    _timeouts = (
        f"-c idle_in_transaction_session_timeout={PLNT.lease_seconds * 500} -c lock_timeout={PLNT.lease_seconds}s"
    )
    _options = {"connect_timeout": 5, "options": _timeouts, "tcp_user_timeout": 10_000}
    DATABASES["default"] = PLNT.database | {"OPTIONS": _options | PLNT.database.get("OPTIONS", {})}
if PLNT.cluster:
    _layer = {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [PLNT.redis_url]}}
    CHANNEL_LAYERS = {"default": _layer}

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *filter(None, [urlsplit(PLNT.url).hostname]), *PLNT.allowed_hosts]
ON_PUBLIC_ADDRESS = PLNT.names_a_public_address  # `serve` also sets it, by the address that it listens on.
CSRF_TRUSTED_ORIGINS = [PLNT.url] if PLNT.url else []
CSRF_FAILURE_VIEW = "console.views.errors.csrf_failure"
DATA_UPLOAD_MAX_MEMORY_SIZE = 8 * 2**20
# Cookies are shared by every port of a host, so these have names of their own.
SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = "planter_session", "planter_csrf"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = PLNT.https
if PLNT.https:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # Whether other hosts of the domain use TLS is not Planter's to declare.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

LOGIN_URL, LOGIN_REDIRECT_URL, LOGOUT_REDIRECT_URL = "sign-in", "overview", "sign-in"
PASSWORD_RESET_TIMEOUT = 24 * 3600  # Of a sign-in link.
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"} for name in ("MinimumLength", "CommonPassword")
]

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"()": f"console.server.logs.{'Json' if PLNT.json_logs else 'Plain'}Formatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "runs": {"level": "INFO" if PLNT.json_logs else "WARNING"},
        "django": {"handlers": [], "level": "ERROR"},
        # While a server is away these log a traceback a second. Planter says so once.
        "channels_redis": {"level": "CRITICAL"},
        "procrastinate": {"level": "CRITICAL"},
        "opentelemetry": {"level": "ERROR"},
        "psycopg": {"level": "ERROR"},
        "django.security.DisallowedHost": {"level": "CRITICAL"},
    },
}
