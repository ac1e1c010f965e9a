"""Tools from MCP servers. The runtime takes them as it takes any tool, and knows no more."""
