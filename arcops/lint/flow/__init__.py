"""Questions about the summaries of a whole project, answered on demand."""
