#!/usr/bin/env bash
# Writes the logs in this directory by running each tool on a tiny project.
# Needs python3, cargo, go, and npm with a registry. Lines of a log that name a path name one under /tmp/post.
set -u
logs=$(cd "$(dirname "$0")" && pwd)
mkdir /tmp/post && cd /tmp/post || exit 1
trap 'rm -rf /tmp/post' EXIT

# record NAME COMMAND...
record() { "${@:2}" > "$logs/$1.txt" 2>&1; }

mkdir js && cd js && echo '{}' > package.json && npm install --silent jest@29 vitest@3 @vitest/coverage-v8@3
rates='function rate(weight) {
  if (weight > 10) return 9;
  return 3;
}
function surcharge(zone) {
  return zone.far.price;
}'
passing='test("heavy", () => expect(rate(11)).toBe(9));
test.skip("later", () => {});'
failing='describe("rates", () => {
  test("light", () => expect(rate(1)).toBe(4));
  test("far zone", () => surcharge({}));
});'
for tool in jest vitest; do
  if [ $tool = jest ]; then
    run=(npx jest) import='const { rate, surcharge } = require("./rates");' export='module.exports = { rate, surcharge };'
    threshold=(--coverageThreshold '{"global": {"statements": 95}}') verbose=--verbose
  else
    run=(npx vitest run --globals) import='import { rate, surcharge } from "./rates";' export='export { rate, surcharge };'
    threshold=(--coverage.thresholds.statements=95) verbose=--reporter=verbose
  fi
  printf '%s\n' "$rates" "$export" > rates.js
  record $tool-no-tests "${run[@]}"
  printf '%s\n' "$import" "$passing" > rates.test.js
  record $tool-passes "${run[@]}"
  record $tool-covers "${run[@]}" --coverage "${threshold[@]}"
  printf '%s\n' "$import" "$passing" "$failing" > rates.test.js
  record $tool-fails "${run[@]}"
  FORCE_COLOR=1 record $tool-fails-verbosely "${run[@]}" $verbose
  printf '%s\n' "$import" "$passing" > rates.test.js
  echo "${import/rates\"/absent\"}" 'rate(1);' > zones.test.js
  record $tool-broken "${run[@]}"
  rm -r ./*.test.js coverage
done
printf '%s\n' "$import" 'test("heavy", async () => { Promise.reject(new Error("lost")); await new Promise((r) => setTimeout(r, 20)); });' > rates.test.js
record vitest-unhandled "${run[@]}"

cd .. && cargo new --quiet --lib --vcs none post && cd post
rates='/// ```
/// assert_eq!(post::rate(1), 3);
/// ```
pub fn rate(weight: u32) -> u32 { if weight > 10 { 9 } else { 3 } }'
passing='#[test] fn heavy() { assert_eq!(rate(11), 9); }
#[test] #[ignore] fn later() {}'
failing='#[cfg(test)] mod rates {
    #[test] fn light() { assert_eq!(super::rate(1), 4); }
    #[test] fn far_zone() { "far".parse::<u32>().unwrap(); }
}'
echo > src/lib.rs && record cargo-no-tests cargo test
printf '%s\n' "$rates" "$passing" > src/lib.rs && record cargo-passes cargo test
printf '%s\n' "$rates" "$passing" "$failing" > src/lib.rs && record cargo-fails cargo test
RUST_BACKTRACE=1 record cargo-fails-quietly cargo test --quiet
printf '%s\n' "$rates" '#[test] fn heavy() { absent(); }' > src/lib.rs && record cargo-broken cargo test
printf '%s\n' "$rates" "$passing" > src/lib.rs && mkdir tests
echo '#[test] fn stops() { std::process::abort(); }' > tests/zones.rs && record cargo-aborts cargo test

cd .. && mkdir -p go/zones && cd go && go mod init post 2> /dev/null
printf '%s\n' 'package post' 'func Rate(weight int) int {' 'if weight > 10 { return 9 }' 'return 3' '}' > rates.go
echo 'package zones' > zones/zones.go
passing='package post
import "testing"
func TestHeavy(t *testing.T) { if Rate(11) != 9 { t.Fail() } }
func TestLater(t *testing.T) { t.Skip() }'
failing='func TestLight(t *testing.T) { t.Errorf("Rate(1) = %d, want 4", Rate(1)) }
func TestZones(t *testing.T) { t.Run("far zone", func(t *testing.T) { t.Fatal("no such zone") }) }'
record go-no-tests go test ./...
echo "$passing" > rates_test.go && record go-passes go test -count=1 ./...
record go-passes-verbosely go test -count=1 -v ./...
record go-covers go test -count=1 -cover ./...
printf '%s\n' "$passing" "$failing" > rates_test.go && record go-fails go test ./...
record go-fails-covered go test -cover ./...
record go-fails-verbosely go test -v ./...
printf '%s\n' "$passing" 'func TestFar(t *testing.T) { var z []int; _ = z[Rate(1)] }' > rates_test.go
record go-panics go test -trimpath ./...
echo "$passing" > rates_test.go && printf '%s\n' 'package zones' 'var far = absent()' > zones/zones_test.go
record go-broken go test -count=1 ./...

cd .. && mkdir python && cd python
passing='import unittest
class Rates(unittest.TestCase):
    def test_heavy(self): self.assertEqual(9, 9)
    @unittest.skip("later")
    def test_later(self): pass'
failing='    def test_light(self):
        """A light parcel costs 4."""
        for _ in range(2):
            with self.subTest(): self.assertEqual([3], [4])
    def test_far_zone(self):
        try: int("far")
        except ValueError: {}["far"]'
record unittest-no-tests python3 -m unittest
echo "$passing" > test_rates.py && record unittest-passes python3 -m unittest
printf '%s\n' "$passing" "$failing" > test_rates.py && record unittest-fails python3 -m unittest
record unittest-fails-verbosely python3 -m unittest -v
echo "$passing" > test_rates.py && echo 'import absent' > test_zones.py && record unittest-broken python3 -m unittest
sed -i -E 's#File ".*/lib/python3#File "/usr/lib/python3#' "$logs"/unittest-*.txt
