"""The pages, as blocks, which the dashboard and the HTML report both show."""
