# shellcheck shell=bash
# Checks that do not install the packages.

: "${temporary_directory:?}"

check_dependencies() {
  print_step "The packages need nothing newer than Ubuntu 22.04 has"
  local -A max_versions=([libc6]=2.35 [libcurl4]=7.81.0 [libssl3]=3.0.2 [libsqlite3-0]=3.37.2 [libudev1]=249)
  local deb library version library_count=0
  for deb in dist/*.deb; do
    while read -r library version; do
      dpkg --compare-versions "${version:-0}" le "${max_versions[$library]:--1}" || fail "$deb needs $library $version"
      ((++library_count))
    done < <(dpkg-deb --field "$deb" Depends | tr , '\n' | tr -d '(>=)' | grep '^ *z\?lib')
  done
  ((library_count > 0)) || fail "the packages name no libraries"
}

check_lintian() {
  print_step "lintian finds nothing"
  run_quietly lintian --allow-root --fail-on error,warning dist/*.deb
}

check_cmake_install() {
  print_step "cmake --install works under another prefix"
  run_quietly env DESTDIR="$temporary_directory" cmake --install build --prefix "/a prefix"
  assert_output '^slicewatch [0-9]' "$temporary_directory/a prefix/bin/slicewatch" --version
  assert_output 'ExecStart="/a prefix/bin/slicewatch-agent"' cat "$temporary_directory/a prefix/lib/systemd/system/slicewatch-agent.service"
}

list_completions() {
  PATH=$temporary_directory/a\ prefix/bin:$PATH bash -c 'source packaging/completion.bash; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    _slicewatch "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}"' - "$@"
}

check_completion() {
  print_step "Commands, flags and values complete"
  assert_output '^join-token join$' list_completions slicewatch jo
  assert_output '^--subcluster --selector --state$' list_completions slicewatch --json slices --s
  assert_output '^ray$' list_completions slicewatch export r
  assert_output '^reader$' list_completions slicewatch join-token --role r
  assert_output '^--tls-certificate --tls-key$' list_completions slicewatch-registry --tls
}
