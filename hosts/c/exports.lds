/* A released version never changes. Later functions get a version of their own. */
PORTAFILTER_1 {
  global:
    pf_api_version;
    pf_args_float;
    pf_args_floats;
    pf_args_has;
    pf_args_int;
    pf_args_ints;
    pf_args_string;
    pf_buffer_create;
    pf_buffer_destroy;
    pf_buffer_tensor;
    pf_copy;
    pf_cuda_version;
    pf_device_check;
    pf_error_code;
    pf_error_create;
    pf_error_destroy;
    pf_error_message;
    pf_gradient_create;
    pf_gradient_destroy;
    pf_net_create;
    pf_net_describe;
    pf_net_destroy;
    pf_op_create;
    pf_op_describe;
    pf_op_destroy;
    pf_op_infer;
    pf_op_prepare;
    pf_op_register;
    pf_op_run;
    pf_release_caches;
    pf_runtime_create;
    pf_runtime_destroy;
    pf_schema_at;
    pf_schema_find;
    pf_session_create;
    pf_session_destroy;
    pf_session_output;
    pf_session_run;
    pf_set_log_sink;
    pf_set_log_verbosity;
    pf_set_tuning_file;
    pf_shutdown;
    pf_synchronize;
    pf_version;
    pf_workspace_bytes;
  local:
    *;
};

PORTAFILTER_1.1 {
  global:
    pf_session_run_into;
} PORTAFILTER_1;
