from django.urls import path

from console.views.tool_servers.edit import edit_tool_server
from console.views.tool_servers.list import check, remove, server_list

urlpatterns = [
    path("", server_list, name="tool-servers"),
    path("+new/", edit_tool_server, name="tool-server-new"),
    path("<str:alias>/", edit_tool_server, name="tool-server-edit"),
    path("<str:alias>/check/", check, name="tool-server-check"),
    path("<str:alias>/remove/", remove, name="tool-server-remove"),
]
