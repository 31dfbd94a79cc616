"""Whatever joins the generators to the log. Each function takes a `Handle`."""
