# mcp-server-git. It reaches no remote. Messages and diffs hold other people's words.

git_status: {effect: read, egress: false, targets: {repo_path: path}}
git_diff_unstaged: {effect: read, egress: false, targets: {repo_path: path}}
git_diff_staged: {effect: read, egress: false, targets: {repo_path: path}}
git_diff: {effect: read, egress: false, targets: {repo_path: path}}
git_log: {effect: read, egress: false, targets: {repo_path: path}}
git_show: {effect: read, egress: false, targets: {repo_path: path}}
git_branch: {effect: read, egress: false, targets: {repo_path: path}}

# `files` are relative to the repository and not to `files.roots`, so they cannot be judged as paths.
git_add: {effect: write, egress: false, targets: {repo_path: path}}
git_commit: {effect: write, egress: false, targets: {repo_path: path}}
git_create_branch: {effect: write, egress: false, targets: {repo_path: path}, creates: {branch_name: branch}}

# It rewrites the working tree.
git_checkout: {effect: write, egress: false, targets: {repo_path: path, branch_name: branch}}

# It only empties the index.
git_reset: {effect: write, egress: false, targets: {repo_path: path}}
