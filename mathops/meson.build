install_subdir(
  meson.current_source_dir(),
  install_dir: py.get_install_dir(),
  exclude_files: ['meson.build'],
  exclude_directories: ['_cpu', '__pycache__', '_cuda/__pycache__', 'dask/__pycache__'],
  install_tag: 'python-runtime',
)

subdir('_cpu')
