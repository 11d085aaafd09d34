from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "runs"
    verbose_name = "Planter"

    def ready(self) -> None:
        from runs.config.cache import watch_configuration

        watch_configuration()
