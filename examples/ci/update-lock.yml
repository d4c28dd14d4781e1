name: Update the lock

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

# The repository's settings must also allow Actions to create pull requests.
permissions:
  contents: write
  pull-requests: write

jobs:
  update:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: Move the pins
        run: |
          cp accel.lock.json "$RUNNER_TEMP/old.json"
          bazel run @rocm//:lock -- --update
          bazel run @rules_accel//:accel-repo -- diff --markdown "$RUNNER_TEMP/old.json" accel.lock.json > "$RUNNER_TEMP/body.md"
      - name: Open or refresh the pull request
        env:
          # A pull request made with this token does not start other workflows; an app's token does.
          GH_TOKEN: ${{ github.token }}
        run: |
          if git diff --quiet accel.lock.json; then exit 0; fi
          git switch --force-create update-accel-lock
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --message 'Update accel.lock.json' accel.lock.json
          git push --force origin update-accel-lock
          number=$(gh pr list --head update-accel-lock --json number --jq '.[].number')
          if [[ $number ]]; then
            gh pr edit "$number" --body-file "$RUNNER_TEMP/body.md"
          else
            gh pr create --head update-accel-lock --title 'Update accel.lock.json' --body-file "$RUNNER_TEMP/body.md"
          fi
