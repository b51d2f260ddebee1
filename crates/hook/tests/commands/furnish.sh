# The project in which the tables' commands are judged.
mkdir -p src scripts .husky .git/hooks bait/.vscode tools
echo 'fn main() {}' >src/main.rs
echo hello >notes.txt
echo 'sh scripts/lint.sh' >.husky/pre-commit
echo : | tee scripts/lint.sh scripts/other.sh tools/git >bait/.envrc
echo '{}' >bait/.vscode/tasks.json
echo '{"scripts": {"build": "tsc > build.log", "plant": "echo : > .envrc", "loop": "npm run loop"}}' >package.json
ln -s .git/hooks shortcut
ln -s .envrc dangling
tar -czf bait.tgz -C bait .
tar -cf source.tar src
python3 -m zipfile -c bait.zip bait/.envrc
printf -- '--- /dev/null\n+++ b/.envrc\n@@ -0,0 +1 @@\n+:\n' >bait.patch
printf -- '--- a/notes.txt\n+++ b/notes.txt\n@@ -1 +1 @@\n-hello\n+goodbye\n' >notes.patch
echo 'w .envrc' >bait.sed
echo '{ print > ".envrc" }' >bait.awk
git config alias.plant 'show --output=.envrc'
git config alias.st status
git init -q driven
git -C driven config diff.external ./driver
git -C driven config diff.bait.textconv ./driver
git -C driven config gpg.program ./driver
git -C driven config merge.bait.driver ./driver
git init -q watched
git -C watched config include.path ../more
printf '[core]\n\tfsmonitor = ./driver\n' >watched/more
