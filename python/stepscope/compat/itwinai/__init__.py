"""itwinai's scalability reports, in `scalability_report.reports`. docs/scaling.md lists the differences."""
