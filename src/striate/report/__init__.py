"""Pages, charts and pictures. This package knows no task: it is handed sections made of `blocks`."""
