"""The HTML renderer. Start at `html`; `explorer` has the data that the page's script draws."""
