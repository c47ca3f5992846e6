scrape_configs:
  - job_name: hone
    scrape_interval: 15s
    static_configs:
      - targets: ["honed-a:7342", "honed-b:7342"]
