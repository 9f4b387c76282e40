#!/usr/bin/env bash
# Runs the fuzzers of tests/fuzz, and the tests that use threads under ThreadSanitizer.
source "$(dirname "$0")/setup.sh"

all_fuzzers=$(basename -s .c tests/fuzz/fuzz_*.c | sed 's/^fuzz_//' | xargs)
usage() {
    cat >&2 <<END
usage: $0 [--seconds N] [--seed N] [TARGET...]

  --seconds N  processor time for each fuzzer (default: 60)
  --seed N     libFuzzer's random seed (default: a new one, which is in the log)
  TARGET       $all_fuzzers, or threads for ThreadSanitizer (default: all)
END
    exit 2
}

seconds=60 seed=0 fuzzers=() threads=
while (($#)); do
    case $1 in
    --seconds) [[ ${2-} =~ ^[1-9][0-9]*$ ]] || usage; seconds=$2; shift ;;
    --seed) [[ ${2-} =~ ^[1-9][0-9]*$ ]] || usage; seed=$2; shift ;;
    threads) threads=yes ;;
    *) [[ -f tests/fuzz/fuzz_$1.c ]] || usage; fuzzers+=("$1") ;;
    esac
    shift
done
if ((${#fuzzers[@]} == 0)) && [[ -z $threads ]]; then
    read -ra fuzzers <<<"$all_fuzzers"
    threads=yes
fi

# run_fuzzer NAME, in the build folder. Inputs that reach new code are kept in corpus/NAME, where
# the next run starts from them.
run_fuzzer() {
    local log=logs/$1.log
    mkdir -p "corpus/$1"
    if "./fuzz_$1" -seed="$seed" -max_len=8192 -timeout=60 -print_final_stats=1 \
        -artifact_prefix="failures/$1-" "corpus/$1" "seeds/$1" >"$log" 2>&1; then
        echo "fuzz_$1: no failure in $(sed -n 's/^stat::number_of_executed_units: *//p' "$log") runs"
    else
        tail -n 80 "$log"
        echo "fuzz_$1: FAILED. The input is in $PWD/failures, and the log is $PWD/$log"
        return 1
    fi
}

run_fuzzers() (
    need_build_tools clang libclang-rt-dev llvm
    need_python tests/requirements.txt
    echo "Building in build-fuzz" >&2
    cmake -S tests/fuzz -B build-fuzz -DCMAKE_C_COMPILER=clang --log-level=WARNING >/dev/null
    cmake --build build-fuzz --parallel "$jobs" >/dev/null
    "$python" -B tests/fuzz/make_seeds.py build-fuzz/seeds

    cd build-fuzz
    mkdir -p logs failures
    TMPDIR=$(mktemp -d)
    trap 'rm -rf "$TMPDIR"' EXIT
    export TMPDIR seed TOGGUF_FUZZ_SECONDS=$seconds
    export -f run_fuzzer
    printf '%s\n' "${fuzzers[@]}" | xargs -P "$jobs" -I NAME bash -c 'run_fuzzer NAME'
)

((${#fuzzers[@]} == 0)) || run_fuzzers
[[ -z $threads ]] || TOGGUF_SANITIZE=thread tools/test.sh 'unit/test_programs.py::test_program[test_threads]' \
    e2e/{command/test_batch,write/test_convert,verify/test_verify}.py \
    e2e/{adapter/test_adapter_forms,read/test_addresses}.py
