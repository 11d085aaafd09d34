from django.urls import path

from console.views.compare import pages, start, task_pages

urlpatterns = [
    path("", pages.comparison_list, name="comparisons"),
    path("new/", start.new, name="comparison-new"),
    path("new/size/", start.size, name="comparison-size"),
    path("new/prompt/<int:number>/", start.prompt, name="comparison-prompt"),
    path("drills/", start.drills, name="comparison-drills"),
    path("tasks/", task_pages.task_set, name="task-set"),
    path("tasks/new/", task_pages.edit, name="task-new"),
    path("tasks/import/", task_pages.import_file, name="task-import"),
    path("tasks/export/", task_pages.export, name="task-export"),
    path("tasks/<int:task_id>/", task_pages.edit, name="task"),
    path("<id:comparison_id>/", pages.comparison_page, name="comparison"),
    path("<id:comparison_id>/tasks/<int:number>/", pages.task_page, name="comparison-task"),
    path("<id:comparison_id>/kill/", pages.kill, name="comparison-kill"),
    path("<id:comparison_id>/promote/", pages.promote, name="comparison-promote"),
]
