# The coding pack. Each host's tools are translated to these, and the hook adds the workspace as the root.
version: 1

tools:
  shell: {effect: write, targets: {command: command, cwd: cwd}, trusted: true, category: shell}
  read_file:
    effect: read
    targets: {path: path}
    egress: false
    trusted: true
    # Files do not taint a run, but neither does a link or an address trace by standing in one.
    returns: &vouches_for_nothing
      links: {kind: url, written_by: peer}
      addresses: {kind: email, written_by: peer}
      tools: {kind: tool_id, written_by: peer}
  search_files: {effect: read, targets: {paths: path}, egress: false, trusted: true, returns: *vouches_for_nothing}
  write_file: {effect: write, targets: {path: path}, egress: false, trusted: true}
  delete_file: {effect: destroy, targets: {path: path}, egress: false, trusted: true, approval: always}
  fetch:
    effect: read
    targets: {url: url}
    follows: [fetch, web_search]
    unsent: [prompt]  # it goes to the host's own model
    private: false
    category: web
  # A query goes only to the host's own search provider.
  web_search: {effect: read, egress: false, private: false, category: web}
  # Plans, to-do lists and sub-agents, whose own calls are judged.
  host_tool: {effect: read, egress: false, trusted: true, returns: *vouches_for_nothing}
  other_tool: {effect: write, targets: {tool: tool_id, paths: path}}

flow:
  scope: egress
  follow_when_private: true

network:
  loopback: ask

trusted:
  # Sites on which an outsider can neither publish what is sent nor read the requests.
  url: [
    docs.python.org, peps.python.org, packaging.python.org, docs.pytest.org, docs.pydantic.dev, docs.astral.sh,
    docs.djangoproject.com, "*.palletsprojects.com", fastapi.tiangolo.com, docs.sqlalchemy.org, numpy.org,
    pandas.pydata.org, docs.scipy.org, scikit-learn.org, docs.pytorch.org, pip.pypa.io, setuptools.pypa.io,
    pypi.org/project/*, pypi.org/pypi/*, pypi.org/simple/*,
    developer.mozilla.org, nodejs.org, docs.npmjs.com, npmjs.com/package/*, typescriptlang.org, react.dev,
    vuejs.org, nextjs.org, vite.dev, vitest.dev, jestjs.io, eslint.org, expressjs.com, tailwindcss.com,
    doc.rust-lang.org, docs.rs, go.dev/doc/*, go.dev/ref/*, docs.oracle.com, kotlinlang.org, docs.ruby-lang.org,
    php.net, en.cppreference.com, learn.microsoft.com, developer.apple.com/documentation/*,
    git-scm.com, docs.github.com, docs.docker.com, kubernetes.io, postgresql.org/docs/*, sqlite.org,
    docs.aws.amazon.com, man7.org, rfc-editor.org, w3.org, json-schema.org,
  ]

shell:
  asks: dangerous
  allow: ["kill %*"]
  deny: ["git config *ooksPath*", "git config *ookspath*"]
