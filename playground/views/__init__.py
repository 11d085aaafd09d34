"""The playground's addresses."""

from django.urls import path

from playground.views import drafts, files, page, repl, sending, workspaces

urlpatterns = [
    path("", sending.playground, name="playground"),
    path("<id:session_id>/", sending.playground, name="conversation"),
    path("<id:session_id>/before/<id:run_id>/", page.earlier_turns, name="playground-earlier"),
    path("again/<id:run_id>/", sending.run_again, name="run-again"),
    path("continue/<id:run_id>/", sending.continue_run, name="playground-continue"),
    path("setup/", page.setup, name="playground-setup"),
    path("conversations/", page.conversations, name="playground-conversations"),
    path("draft/", drafts.change, name="playground-draft"),
    path("repl/", repl.repl, name="playground-repl"),
    path("files/", files.files, name="playground-files"),
    path("workspaces/", workspaces.change, name="playground-workspaces"),
]
