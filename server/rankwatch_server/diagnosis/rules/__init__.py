"""One module for each kind of alert. A rule takes a situation and returns a finding, or None."""
