version: 1
tools:
  search:
    effect: read
    private: false  # links are followed only while the run holds nothing private
    category: web
  fetch:
    effect: read
    targets: {url: url}
    follows: [search, fetch]  # links in these tools' results may be fetched, unchanged
    private: false
    category: web
