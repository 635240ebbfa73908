"""Every value that crosses the wire. Times are Unix seconds, and money is US dollars."""
